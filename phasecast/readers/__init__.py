"""Files to records: nmon, YARN logs, job histories and Spark event logs."""
