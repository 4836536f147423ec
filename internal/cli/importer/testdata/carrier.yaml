asyncapi: 3.0.0
info: {title: Carrier, version: 2.1.0}
x-exchange: &exchange
  name: carrier/events
  type: topic
channels:
  status:
    address: parcel.{region}.status
    bindings: {amqp: {is: routingKey, exchange: *exchange}}
    messages:
      moved: {$ref: "#/components/messages/moved"}
      lost:
        name: ParcelLost
        traits:
          - bindings: {amqp: {messageType: parcel.lost}}
        payload:
          oneOf:
            - {type: object, required: [id, claim], properties: {id: {type: string}, claim: {type: number}}}
            - {type: object, required: [id], properties: {id: {type: string}, reason: {type: [string, integer]}}}
  scans:
    address: scan
    bindings:
      amqp:
        exchange: {<<: *exchange, durable: true}
    messages:
      scanned:
        payload: {type: array, items: {type: integer, format: int32}}
  pickups:
    address: pickups
    bindings: {amqp: {is: queue, queue: {name: "carrier:pickups"}}}
    messages:
      pickup: {payload: {$ref: "shared/address.json"}}
operations:
  tell: {action: send, channel: {$ref: "#/channels/status"}}
  scan: {action: send, channel: {$ref: "#/channels/scans"}}
  take: {action: receive, channel: {$ref: "#/channels/pickups"}}
components:
  messages:
    moved:
      description: |
        A parcel has moved. */
        //go:generate false
        +build ignore
        func init() { panic("`") }
      bindings: {amqp: {messageType: parcel.moved}}
      payload:
        allOf:
          - $ref: "#/components/schemas/Envelope"
          - required: [state, to, weight]
            properties:
              state: {enum: [in-transit, IN_TRANSIT, "", 'say "hi"']}
              to: {$ref: "shared/address.json"}
              from: {allOf: [{$ref: "shared/address.json"}], nullable: true}
              weight: {type: number, nullable: true, description: "In kilograms."}
              label: {type: string, format: byte}
              2nd-try?: {type: boolean}
              größe: {type: integer}
              "-": {type: string}
              "a,`b": {type: string}
              tags: {additionalProperties: {type: string}}
              within: {$ref: "#/components/schemas/Box"}
  schemas:
    Envelope:
      type: object
      required: [id, at]
      properties:
        id: {type: string, format: uuid}
        ID: {type: integer}
        at: {type: string, format: date-time}
        eventType: {type: string}
    Box:
      type: object
      properties:
        boxes: {type: array, items: {$ref: "#/components/schemas/Box"}}
