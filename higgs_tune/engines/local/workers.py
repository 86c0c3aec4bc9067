"""The workers of one sweep: threads at first, and processes in their place as those become ready."""

from concurrent.futures import BrokenExecutor, Future

from higgs_tune.engines.feedback import Feedback
from higgs_tune.engines.local.processes import ProcessWorker, WorkloadFile
from higgs_tune.engines.local.threads import ThreadWorker, stop_threads
from higgs_tune.engines.machine import allow_open_files
from higgs_tune.engines.remote import MOST_RETRIES
from higgs_tune.engines.thread_limits import ThreadLimits
from higgs_tune.engines.workload import Workload

type Worker = ThreadWorker | ProcessWorker

_FILES_PER_PROCESS = 10
_OTHER_FILES = 40
_STOP_SECONDS = 2.0


class Workers:
    def __init__(self, workload: Workload, cpus: int, limits: ThreadLimits, feedback: Feedback) -> None:
        self.workload, self.cpus, self.limits, self.feedback = workload, cpus, limits, feedback
        self.threads: list[ThreadWorker] = []
        self.processes: list[ProcessWorker] = []
        self._starting: list[ProcessWorker] = []
        self._interrupted: list[ThreadWorker] = []
        self._file: WorkloadFile | None = None
        self._wanted = 0
        self._most_processes = cpus
        self._failed_starts = 0
        self._isolated = False

    def usable(self) -> list[Worker]:
        """The workers that may be given units now."""
        self._admit_started()
        self._start_processes()
        threads = self.cpus - len(self.processes)
        if not self.workload.plan.family.releases_gil:
            threads = min(threads, 1)
        if self._isolated and self._most_processes:
            threads = 0
        return [*self.processes, *(self.thread(index) for index in range(threads))]

    def thread(self, index: int) -> ThreadWorker:
        while len(self.threads) <= index:
            self.threads.append(ThreadWorker(self.workload, self.limits, self.feedback))
        return self.threads[index]

    def starts(self) -> list[Future]:
        return [process.loaded for process in self._starting]

    def want_processes(self, count: int) -> None:
        if count > self._wanted:
            self._wanted = count
            files = allow_open_files(1024 + _FILES_PER_PROCESS * count)
            self._most_processes = int(min(self._most_processes, max(0, files - _OTHER_FILES) / _FILES_PER_PROCESS))

    def _start_processes(self) -> None:
        try:
            while len(self.processes) + len(self._starting) < min(self._wanted, self._most_processes):
                self._file = self._file or WorkloadFile.write(self.workload)
                self._starting.append(ProcessWorker(self._file, self.workload.plan.family))
        except Exception as error:  # such as a plan that cannot be pickled, or no room for the file
            self._start_no_more(error)

    def _admit_started(self) -> None:
        for process in [process for process in self._starting if process.loaded.done()]:
            self._starting.remove(process)
            try:
                error = process.outcomes(process.loaded)[0].error
            except BrokenExecutor as death:
                error = death
            if error is None:
                self.processes.append(process)
                continue
            process.stop()
            self._failed_starts += 1
            if not isinstance(error, BrokenExecutor) or self._failed_starts > MOST_RETRIES + self.cpus:
                self._start_no_more(error)

    def _start_no_more(self, error: BaseException) -> None:
        self.feedback.record("A worker process could not start, so the sweep goes on without it", error)
        self._most_processes = len(self.processes)

    def replace_dead(self, process: ProcessWorker) -> None:
        """What killed it might kill the caller's process too, so threads get no more units."""
        self.cancel(process)
        self._isolated = True
        self.want_processes(self.cpus)

    def cancel(self, worker: Worker) -> None:
        """End a worker in the middle of its work. Another takes its place when needed."""
        worker.stop()
        if isinstance(worker, ProcessWorker):
            self.processes.remove(worker)
        else:
            self.threads.remove(worker)
            self._interrupted.append(worker)

    def close(self, keep_processes: bool) -> None:
        for process in self.processes + self._starting:
            if keep_processes:
                process.release()
            else:
                process.stop()
        if self._file is not None:
            self._file.remove()
        stop_threads(self.threads + self._interrupted, _STOP_SECONDS)
        self.threads, self.processes, self._starting, self._interrupted = [], [], [], []
        self._file, self._wanted = None, 0
