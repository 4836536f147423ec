asyncapi: "2.6.0"
info: {title: Accounts, version: "1"}
channels:
  user/signedup:
    subscribe:
      message: {$ref: "#/components/messages/UserSignedUp"}
  plans:
    bindings: {amqp: {is: routingKey, exchange: {name: billing, type: direct, durable: false}}}
    subscribe:
      bindings: {amqp: {cc: [audit]}}
      message:
        oneOf:
          - name: plan.changed
            payload: {$ref: "#/channels/user~1signedup/subscribe/message/payload"}
          - name: ignored
            traits: [{name: plan.ended}]
            payload: {type: string, enum: [free, paid]}
components:
  messages:
    UserSignedUp:
      payload:
        type: object
        required: [userId]
        properties:
          userId: {type: integer}
          email: {type: string, format: email}
