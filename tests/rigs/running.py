"""Driving either ExLlama's generator."""

from __future__ import annotations


def run_jobs(generator, jobs: list) -> list[dict]:
    """Enqueue the jobs, iterate until all have ended, and return the last result of each."""
    for job in jobs:
        generator.enqueue(job)
    last = {}
    while generator.num_remaining_jobs():
        for result in generator.iterate():
            if result["stage"] == "error":
                raise result["error"]
            last[id(result["job"])] = result
    return [last[id(job)] for job in jobs]
