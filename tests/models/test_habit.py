from appbench.models.habit import Habit
from appbench.testing import ModelContract


class TestHabit(ModelContract):
    model = Habit
    settings = {"memory": 40, "candidates": 11, "width": 16, "epochs": 1}
