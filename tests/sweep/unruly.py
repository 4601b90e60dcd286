"""Stages and references that misbehave. Some leave a line in a log, by which a test knows that it ran."""

import os
import signal
import subprocess
import time
from pathlib import Path


def log(text):
    with Path("log").open("a") as file:
        print(text, file=file)
    return len(Path("log").read_text().splitlines())


def hang_in_a_program(case):
    program = subprocess.Popen(["sleep", "100"])
    log(program.pid)
    program.wait()


def sleep(case):
    time.sleep(100 * (case.config.problem["a"] == 2))


def slow_reference(a, x):
    time.sleep(100 * (a == 2))
    return a * x


def die(case, times):
    if case.config.problem["a"] == 2 and log("ran") <= times:
        if os.fork() == 0:  # as a pool of processes would, it keeps the worker's connection open
            time.sleep(100)
        os.kill(os.getpid(), signal.SIGKILL)


def crash(case):
    log("ran")
    os.abort()


def reach_the_time_limit(case):
    if log(case.config.problem["a"]) == 2:
        time.sleep(1)  # the job takes in its first result, and Python can lose an exit that is raised in an import
        os.kill(os.getppid(), signal.SIGUSR2)  # how Slurm warns a job of submitit's
        time.sleep(100)


def note_gpus(case):
    log(os.environ["CUDA_VISIBLE_DEVICES"])
