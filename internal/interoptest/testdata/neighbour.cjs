// A Node.js service that knows nothing of Millrace. TestNeighbours says what it does.
const { randomUUID } = require('node:crypto');
const amqp = require('amqplib');

const json = (value) => Buffer.from(JSON.stringify(value));

async function serve(channel) {
  await channel.assertQueue('thumbnails', { durable: true });
  await channel.consume('thumbnails', (message) => {
    console.log('job', message.content.toString());
    channel.ack(message);
  });

  await channel.assertExchange('notices', 'fanout', { durable: false });
  const notices = await channel.assertQueue('', { exclusive: true });
  await channel.bindQueue(notices.queue, 'notices', '');
  await channel.consume(notices.queue, (message) => console.log('notice', message.content.toString()), { noAck: true });

  await channel.assertExchange('orders', 'topic', { durable: true });
  await channel.assertQueue('shipping', { durable: true });
  await channel.bindQueue('shipping', 'orders', 'order.*');
  await channel.consume('shipping', (message) => {
    const { type, contentType, deliveryMode, messageId, headers } = message.properties;
    console.log('order', message.fields.routingKey, type, contentType, deliveryMode, messageId === headers.cloudEvents_id,
      headers.cloudEvents_partitionkey, headers.traceparent.split('-')[1], message.content.toString());
    channel.ack(message);
  });

  await channel.assertQueue('square', { durable: true });
  await channel.consume('square', (request) => {
    const n = JSON.parse(request.content);
    channel.sendToQueue(request.properties.replyTo, json(n * n), { correlationId: request.properties.correlationId });
    channel.ack(request);
  });
}

async function send(channel) {
  await channel.assertQueue('emails', { durable: true });
  for (let i = 0; i < 2; i++) {
    channel.sendToQueue('emails', json({ to: 'büro@example.com', campaign: 'spring' }), { persistent: true });
  }

  await channel.assertExchange('logs', 'fanout', { durable: false });
  channel.publish('logs', '', Buffer.from('disk at 80%'));
  channel.publish('logs', '', Buffer.from([0, 255, 254]));

  await channel.assertExchange('payments', 'fanout', { durable: true });
  channel.publish('payments', '', Buffer.from('{"account":"Zürich","cents":9007199254740993,"channel":"web"}'), {
    type: 'payment.made', messageId: randomUUID(), correlationId: 'checkout-7', replyTo: 'receipts', appId: 'till', priority: 3,
    contentType: 'application/json; charset=utf-8', contentEncoding: 'utf8', timestamp: Date.now(),
    headers: {
      traceparent: '00-7d3c1f0a9b8e4d62a5c4e3f2b1a09876-1a2b3c4d5e6f7081-01',
      byte: 7, short: -300, int: 70000, long: 2 ** 40, double: 0.25, flag: true, nothing: null, bytes: Buffer.from([0, 255]),
      when: { '!': 'timestamp', value: 1700000000 }, rate: { '!': 'decimal', value: { places: 2, digits: 1999 } },
      list: [1, 'two'], table: { depth: 1 },
    },
  });

  const replies = await channel.assertQueue('', { exclusive: true });
  const asked = new Map();
  await channel.consume(replies.queue, ({ properties, content }) => {
    console.log('quote', asked.get(properties.correlationId), properties.headers?.['millrace-error-kind'] ?? content.toString());
  }, { noAck: true });
  for (const sku of ['tea', 'cocoa']) {
    const correlationId = randomUUID();
    asked.set(correlationId, sku);
    channel.sendToQueue('quote', json({ sku }), { correlationId, replyTo: replies.queue });
  }
}

async function main() {
  const connection = await amqp.connect(process.argv[2]);
  const channel = await connection.createChannel();
  await serve(channel);
  console.log('ready');
  await send(channel);
}

main();
