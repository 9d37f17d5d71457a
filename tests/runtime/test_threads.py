"""Thread limits."""

from threadpoolctl import threadpool_info, threadpool_limits

from omicsint._runtime.threads import limit_blas_threads


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_overlapping_limits_are_removed_by_the_last_to_exit():
    first_limit = limit_blas_threads()
    second_limit = limit_blas_threads()
    with threadpool_limits(2, "blas"):
        original_counts = get_blas_thread_counts()
        first_limit.__enter__()
        second_limit.__enter__()
        first_limit.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second_limit.__exit__(None, None, None)
        assert get_blas_thread_counts() == original_counts
