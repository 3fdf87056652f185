"""Words an ambiguity for a caller in Python, who has arguments and no configuration."""

from simshard.model.errors import AmbiguousError


def as_arguments(error: AmbiguousError, function: str) -> str:
    """Return the question, with each choice as the keyword arguments of `function`."""
    lines = [f"{error.question} Give {function} {'one of these' if error.choices[1:] else 'this'}:"]
    for meaning, settings in error.choices:
        arguments = ", ".join(f"{key}={value!r}" for key, value in settings.items())
        lines.append(f"  {arguments}  # {meaning}")
    return "\n".join(lines)
