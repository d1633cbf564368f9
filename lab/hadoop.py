"""What Hadoop's daemons and clients share: the Java command and the configuration files."""

from collections.abc import Mapping
from pathlib import Path
from xml.sax.saxutils import escape

from lab import maven
from lab.processes import find_free_port

# For JVMs that run no tasks, the optimizing compiler costs more CPU time than it saves.
LIGHT_JVM_OPTIONS = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"
JAVA_COMMAND = (
    *("java", "--add-opens=java.base/java.lang=ALL-UNNAMED", "-Xmx512m"),
    *("--enable-native-access=ALL-UNNAMED", "--sun-misc-unsafe-memory-access=allow"),
    *LIGHT_JVM_OPTIONS.split(),
)
LOG4J_CONFIG = """\
log4j.rootLogger=INFO,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d{ISO8601} %p %c: %m%n
"""
# The lab's users have no accounts on the machine, so their groups cannot be looked up.
CORE_SITE = {"hadoop.security.group.mapping": "org.apache.hadoop.security.NullGroupsMapping"}


def fetch_hadoop_jars(*modules: str) -> Path:
    """Return the cached directory of Hadoop's `modules` and their dependencies."""
    return maven.fetch_jars(*(f"org.apache.hadoop:hadoop-{module}:3.5.0" for module in modules))


def allocate_address() -> str:
    """Return an unused `host:port` on loopback."""
    return f"127.0.0.1:{find_free_port()}"


def write_site_file(path: Path, settings: Mapping[str, object]) -> None:
    """Write `settings` to `path` as Hadoop's XML, creating the directory if it is missing."""
    properties = "".join(
        f"<property><name>{name}</name><value>{escape(str(value))}</value></property>\n"
        for name, value in settings.items()
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<configuration>\n{properties}</configuration>\n")
