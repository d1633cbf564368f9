import java.security.MessageDigest;
import java.util.Collections;
import java.util.HexFormat;
import java.util.Locale;
import java.util.SplittableRandom;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.Function;
import scala.Tuple2;

/** RDD programs of one or two stages. Those in each group have identical operators. */
public final class SimplePrograms {
  private SimplePrograms() {}

  /** Runs the program {@code name} on the {@code partCount} text files in {@code inputPaths}. */
  public static void runProgram(
      JavaSparkContext context, String name, String inputPaths, int partCount, String outputPath) {
    JavaRDD<String> lines = context.textFile(inputPaths);
    JavaRDD<Integer> tasks = context.parallelize(Collections.nCopies(partCount, 1), partCount);
    switch (name) {
      case "uppercase" -> lines.map(line -> line.toUpperCase(Locale.ROOT)).saveAsTextFile(outputPath);
      case "project" -> lines.map(SimplePrograms::getFirstWord).saveAsTextFile(outputPath);
      case "digest" -> lines.map(SimplePrograms::computeDigest).saveAsTextFile(outputPath);
      case "expand" -> lines.map(SimplePrograms::formatAsJson).saveAsTextFile(outputPath);

      case "histogram" -> countByKey(lines, line -> "" + line.length(), outputPath);
      case "deduplicate" -> countByKey(lines, line -> line, outputPath);
      case "initials" -> countByKey(lines, SimplePrograms::getFirstWord, outputPath);

      case "montecarlo" -> tasks.map(SimplePrograms::countHits).reduce(Integer::sum);
      case "wait" -> tasks.map(SimplePrograms::sleepBriefly).reduce(Integer::sum);
      default -> throw new IllegalArgumentException("unknown program " + name);
    }
  }

  private static void countByKey(
      JavaRDD<String> lines, Function<String, String> getKey, String outputPath) {
    lines
        .mapToPair(line -> new Tuple2<>(getKey.call(line), 1))
        .reduceByKey(Integer::sum)
        .saveAsTextFile(outputPath);
  }

  private static String getFirstWord(String line) {
    return line.substring(0, line.indexOf(' '));
  }

  private static String computeDigest(String line) throws Exception {
    MessageDigest algorithm = MessageDigest.getInstance("SHA-512");
    byte[] digest = line.getBytes();
    for (int round = 0; round < 60; round++) {
      digest = algorithm.digest(digest);
    }
    return HexFormat.of().formatHex(digest, 0, 20);
  }

  private static String formatAsJson(String line) {
    return Stream.of(line.split(" "))
        .map(word -> "{\"word\": \"" + word + "\", \"length\": " + word.length() + "}")
        .collect(Collectors.joining(", ", "[", "]"));
  }

  private static int countHits(int seed) {
    SplittableRandom random = new SplittableRandom(seed);
    int hitCount = 0;
    for (int trial = 0; trial < 20_000_000; trial++) {
      double x = random.nextDouble();
      double y = random.nextDouble();
      hitCount += x * x + y * y <= 1 ? 1 : 0;
    }
    return hitCount;
  }

  private static int sleepBriefly(int value) throws InterruptedException {
    Thread.sleep(200);
    return value;
  }
}
