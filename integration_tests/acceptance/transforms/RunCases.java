import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.SerializationFeature;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.node.TextNode;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.storage.SimpleHeaderConverter;
import org.apache.kafka.connect.transforms.Transformation;
import org.apache.kafka.connect.transforms.predicates.Predicate;

/**
 * Prints what the real transforms make of each record of each case, one result a line.
 * Its argument is the folder with the cases. The README there describes the files.
 */
public class RunCases {
    static final ObjectMapper JSON = new ObjectMapper().enable(SerializationFeature.ORDER_MAP_ENTRIES_BY_KEYS);
    static final JsonConverter TYPED = converter(true);
    static final JsonConverter PLAIN = converter(false);

    public static void main(String[] arguments) throws Exception {
        Path folder = Path.of(arguments[0]);
        Map<String, JsonNode> records = new HashMap<>();
        for (String line : Files.readAllLines(folder.resolve("records.jsonl"))) {
            JsonNode record = JSON.readTree(line);
            records.put(record.get("name").asText(), record);
        }
        for (String line : Files.readAllLines(folder.resolve("cases.jsonl"))) {
            JsonNode test = JSON.readTree(line);
            for (JsonNode name : test.get("records")) {
                JsonNode result = run(test, record(records.get(name.asText())));
                System.out.println(JSON.writeValueAsString(List.of(test.get("name"), name, result)));
            }
        }
    }

    static JsonNode run(JsonNode test, SinkRecord record) throws Exception {
        ObjectNode before = describe(record);
        List<UnaryOperator<SinkRecord>> steps = new ArrayList<>();
        try {
            for (JsonNode step : test.get("steps")) {
                steps.add(step(step));
            }
        } catch (RuntimeException | ClassNotFoundException error) {
            System.err.println(test.get("name") + ": " + error);
            return new TextNode("refused");
        }
        try {
            for (UnaryOperator<SinkRecord> step : steps) {
                record = step.apply(record);
                if (record == null) {
                    return new TextNode("dropped");
                }
            }
            ObjectNode changes = describe(record);
            changes.properties().removeIf(part -> part.getValue().equals(before.get(part.getKey())));
            return changes;
        } catch (RuntimeException error) {
            System.err.println(test.get("name") + ": " + error);
            return new TextNode("error");
        }
    }

    @SuppressWarnings("unchecked")
    static UnaryOperator<SinkRecord> step(JsonNode step) throws Exception {
        var transform = (Transformation<SinkRecord>) create("", step);
        Map<String, String> options = options(step);
        options.putIfAbsent("replace.null.with.default", "false");
        transform.configure(options);
        if (!step.has("predicate")) {
            return transform::apply;
        }
        var predicate = (Predicate<SinkRecord>) create("predicates.", step.get("predicate"));
        predicate.configure(options(step.get("predicate")));
        boolean negate = Boolean.parseBoolean(options.get("negate"));
        return record -> predicate.test(record) != negate ? transform.apply(record) : record;
    }

    static Object create(String subpackage, JsonNode plugin) throws Exception {
        String type = plugin.get("type").asText();
        String name = type.contains(".") ? type : "org.apache.kafka.connect.transforms." + subpackage + type;
        return Class.forName(name).getConstructor().newInstance();
    }

    static Map<String, String> options(JsonNode plugin) {
        Map<String, String> options = new HashMap<>();
        plugin.properties().forEach(option -> options.put(option.getKey(), option.getValue().asText()));
        options.keySet().removeAll(List.of("type", "predicate"));
        return options;
    }

    static JsonConverter converter(boolean hasSchemas) {
        JsonConverter converter = new JsonConverter();
        converter.configure(Map.of("schemas.enable", hasSchemas, "replace.null.with.default", false), false);
        return converter;
    }

    static SinkRecord record(JsonNode json) throws Exception {
        SchemaAndValue key = data(json.get("key"));
        SchemaAndValue value = data(json.get("value"));
        Long timestamp = json.has("timestamp") ? json.get("timestamp").asLong() : null;
        SinkRecord record = new SinkRecord(json.path("topic").asText("orders"), 3, key.schema(), key.value(),
                value.schema(), value.value(), 42, timestamp, TimestampType.CREATE_TIME);
        for (JsonNode header : json.path("headers")) {
            record.headers().addString(header.get(0).asText(), header.get(1).textValue());
        }
        return record;
    }

    static SchemaAndValue data(JsonNode json) throws Exception {
        if (json == null) {
            return SchemaAndValue.NULL;
        }
        return (json.has("payload") ? TYPED : PLAIN).toConnectData("", JSON.writeValueAsBytes(json));
    }

    static ObjectNode describe(SinkRecord record) throws Exception {
        ObjectNode parts = JSON.createObjectNode().put("topic", record.topic());
        parts.put("key_schema", spell(record.keySchema())).set("key", payload(record.keySchema(), record.key()));
        parts.put("schema", spell(record.valueSchema())).set("value", payload(record.valueSchema(), record.value()));
        var headers = parts.putArray("headers");
        for (var header : record.headers()) {
            byte[] bytes = new SimpleHeaderConverter().fromConnectHeader("", "", header.schema(), header.value());
            headers.addArray().add(header.key()).add(bytes == null ? null : new String(bytes, StandardCharsets.UTF_8));
        }
        return parts;
    }

    /** The converter throws if a value does not fit its schema. */
    static JsonNode payload(Schema schema, Object value) throws java.io.IOException {
        if (schema == null || value == null) {
            return JSON.readTree(JSON.writeValueAsBytes(plain(value)));
        }
        return JSON.readTree(PLAIN.fromConnectData("", schema, value));
    }

    static Object plain(Object value) {
        if (value instanceof Map<?, ?> map) {
            Map<Object, Object> members = new TreeMap<>();
            map.forEach((name, member) -> members.put(name, plain(member)));
            return members;
        }
        return value instanceof Date date ? "date " + date.getTime() : value;
    }

    static String spell(Schema schema) {
        return schema == null ? null : spell(TYPED.asJsonSchema(schema));
    }

    static String spell(JsonNode schema) {
        List<JsonNode> fields = new ArrayList<>();
        schema.path("fields").forEach(fields::add);
        String text = switch (schema.get("type").asText()) {
            case "array" -> "[" + spell(schema.get("items")) + "]";
            case "map" -> "<" + spell(schema.get("keys")) + "," + spell(schema.get("values")) + ">";
            case "struct" -> fields.stream()
                    .map(field -> field.get("field").asText() + ":" + spell(field))
                    .collect(Collectors.joining(" ", "{", "}"));
            default -> schema.get("type").asText();
        };
        String name = schema.path("name").asText().replace("org.apache.kafka.connect.data.", "");
        return text + (name.isEmpty() ? "" : "/" + name) + (schema.path("optional").asBoolean() ? "?" : "")
                + (schema.has("default") ? "=" + schema.get("default") : "");
    }
}
