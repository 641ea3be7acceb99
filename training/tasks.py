"""The tasks that can be trained."""

from core.tasks import Task
from training.click_task import CLICK
from training.task import AnyTask

TASKS: dict[Task, AnyTask] = {"click": CLICK}
