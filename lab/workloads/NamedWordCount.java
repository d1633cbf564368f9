import org.apache.hadoop.examples.WordCount;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.util.GenericOptionsParser;

/** Runs Hadoop's word count, whose own driver overwrites mapreduce.job.name, on INPUT OUTPUT. */
void main(String[] arguments) throws Exception {
    var parser = new GenericOptionsParser(arguments);
    var job = Job.getInstance(parser.getConfiguration());
    job.setJarByClass(WordCount.class);
    job.setMapperClass(WordCount.TokenizerMapper.class);
    job.setCombinerClass(WordCount.IntSumReducer.class);
    job.setReducerClass(WordCount.IntSumReducer.class);
    job.setOutputKeyClass(Text.class);
    job.setOutputValueClass(IntWritable.class);
    FileInputFormat.addInputPath(job, new Path(parser.getRemainingArgs()[0]));
    FileOutputFormat.setOutputPath(job, new Path(parser.getRemainingArgs()[1]));
    System.exit(job.waitForCompletion(true) ? 0 : 1);
}
