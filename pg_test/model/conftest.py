import pytest

pytest.register_assert_rewrite("model.episode", "model.steps")
