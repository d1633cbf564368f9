import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.util.JsonProtocol;

/** Parses each line of an event log as Spark's History Server does. */
public class Replay {
    public static void main(String[] arguments) throws Exception {
        try (var lines = Files.lines(Path.of(arguments[0]))) {
            var events = lines.map(line -> JsonProtocol.sparkEventFromJson(line));
            System.out.println(events.filter(SparkListenerTaskEnd.class::isInstance).count());
        }
    }
}
