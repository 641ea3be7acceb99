"""What models are trained for."""

from typing import Literal, get_args

Task = Literal["click", "content", "rating"]
TASKS: tuple[Task, ...] = get_args(Task)

EXAMPLES: dict[Task, str] = {"click": "impressions", "content": "impressions", "rating": "ratings"}
"""What each learns from."""


def option_for(task: Task) -> str:
    """What a command in a message needs, to be about this task."""
    return "" if task == "click" else f" --task {task}"
