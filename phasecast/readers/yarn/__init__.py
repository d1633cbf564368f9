"""ResourceManager logs and MapReduce job histories."""
