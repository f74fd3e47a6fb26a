import pytest

pytest.register_assert_rewrite("cluster.store", "cluster.workload")
