"""The exceptions that commands report to users, without a traceback."""


class PhasecastError(Exception):
    """An error in the input, the settings or the environment.

    Args:
        message: What failed, with the parameter and its value.
        remediation: What the user can do about it, if that is known.
    """

    def __init__(self, message: str, remediation: str | None = None) -> None:
        super().__init__(message, remediation)  # pickle passes `args` back to the constructor
        self.message = message
        self.remediation = remediation

    def __str__(self) -> str:
        return f"{self.message}; {self.remediation}" if self.remediation else self.message


class BrokerUnavailableError(PhasecastError):
    """No Kafka broker responded."""


class NotAnEventLogError(PhasecastError):
    """A file is not a Spark event log."""
