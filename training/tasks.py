"""The tasks that can be trained."""

from core.tasks import Task
from training.click_task import CLICK
from training.content.task import CONTENT
from training.rating.task import RATING
from training.task import AnyTask

TASKS: dict[Task, AnyTask] = {"click": CLICK, "content": CONTENT, "rating": RATING}
