import static java.nio.charset.StandardCharsets.UTF_8;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.MessageProperties;
import java.io.IOException;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;

/** A Java service that knows nothing of Millrace. TestNeighbours says what it does. */
public class Neighbour {
    private static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);

    public static void main(String[] args) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(args[0]);
        Channel channel = factory.newConnection().createChannel();
        serve(channel);
        OUT.println("ready");
        send(channel);
    }

    private static void serve(Channel channel) throws IOException {
        channel.queueDeclare("thumbnails", true, false, false, null);
        channel.basicConsume("thumbnails", false, (tag, job) -> {
            OUT.println("job " + new String(job.getBody(), UTF_8));
            channel.basicAck(job.getEnvelope().getDeliveryTag(), false);
        }, tag -> {});

        channel.exchangeDeclare("notices", "fanout");
        String notices = channel.queueDeclare().getQueue();
        channel.queueBind(notices, "notices", "");
        channel.basicConsume(notices, true, (tag, notice) -> OUT.println("notice " + new String(notice.getBody(), UTF_8)), tag -> {});

        channel.exchangeDeclare("orders", "topic", true);
        channel.queueDeclare("shipping", true, false, false, null);
        channel.queueBind("shipping", "orders", "order.*");
        channel.basicConsume("shipping", false, (tag, order) -> {
            BasicProperties p = order.getProperties();
            Map<String, Object> headers = p.getHeaders();
            OUT.println("order " + order.getEnvelope().getRoutingKey() + " " + p.getType() + " " + p.getContentType()
                + " " + p.getDeliveryMode() + " " + p.getMessageId().equals(headers.get("cloudEvents_id").toString())
                + " " + headers.get("cloudEvents_partitionkey") + " " + headers.get("traceparent").toString().split("-")[1]
                + " " + new String(order.getBody(), UTF_8));
            channel.basicAck(order.getEnvelope().getDeliveryTag(), false);
        }, tag -> {});

        channel.queueDeclare("square", true, false, false, null);
        channel.basicConsume("square", false, (tag, request) -> {
            long n = Long.parseLong(new String(request.getBody(), UTF_8));
            BasicProperties reply = new BasicProperties.Builder().correlationId(request.getProperties().getCorrelationId()).build();
            channel.basicPublish("", request.getProperties().getReplyTo(), reply, Long.toString(n * n).getBytes(UTF_8));
            channel.basicAck(request.getEnvelope().getDeliveryTag(), false);
        }, tag -> {});
    }

    private static void send(Channel channel) throws IOException {
        channel.queueDeclare("emails", true, false, false, null);
        for (int i = 0; i < 2; i++) {
            channel.basicPublish("", "emails", MessageProperties.PERSISTENT_TEXT_PLAIN,
                "{\"to\":\"b\u00fcro@example.com\",\"campaign\":\"spring\"}".getBytes(UTF_8));
        }

        channel.exchangeDeclare("logs", "fanout");
        channel.basicPublish("logs", "", null, "disk at 80%".getBytes(UTF_8));
        channel.basicPublish("logs", "", null, new byte[] {0, -1, -2});

        Map<String, Object> headers = new HashMap<>(Map.of(
            "byte", (byte) 7, "short", (short) -300, "int", 70000, "long", 1L << 40, "float", 0.5f, "double", 0.25,
            "flag", true, "bytes", new byte[] {0, -1}, "when", new Date(1700000000000L), "rate", new BigDecimal("19.99")));
        headers.put("nothing", null);
        headers.put("list", List.of(1, "two"));
        headers.put("table", Map.of("depth", 1));
        headers.put("traceparent", "00-7d3c1f0a9b8e4d62a5c4e3f2b1a09876-1a2b3c4d5e6f7081-01");
        BasicProperties payment = new BasicProperties.Builder()
            .type("payment.made").messageId(UUID.randomUUID().toString()).correlationId("checkout-7").replyTo("receipts")
            .appId("till").priority(3).contentType("application/json").contentEncoding("UTF-8").timestamp(new Date())
            .headers(headers).build();
        channel.exchangeDeclare("payments", "fanout", true);
        channel.basicPublish("payments", "", payment,
            "{\"account\":\"Z\u00fcrich\",\"cents\":9007199254740993,\"channel\":\"web\"}".getBytes(UTF_8));

        String replies = channel.queueDeclare().getQueue();
        Map<String, String> asked = new ConcurrentHashMap<>();
        channel.basicConsume(replies, true, (tag, reply) -> {
            BasicProperties p = reply.getProperties();
            Object kind = p.getHeaders() == null ? null : p.getHeaders().get("millrace-error-kind");
            OUT.println("quote " + asked.get(p.getCorrelationId()) + " " + (kind != null ? kind : new String(reply.getBody(), UTF_8)));
        }, tag -> {});
        for (String sku : List.of("tea", "cocoa")) {
            String id = UUID.randomUUID().toString();
            asked.put(id, sku);
            channel.basicPublish("", "quote", new BasicProperties.Builder().correlationId(id).replyTo(replies).build(),
                ("{\"sku\":\"" + sku + "\"}").getBytes(UTF_8));
        }
    }
}
