"""One framework on one workload, in a process of its own. It measures a round for each line that it reads."""

import json
import os
import resource
import statistics
import sys
import time

import numpy as np

from benchmarks.awkward import AWKWARD
from benchmarks.workloads import WORKLOADS


class KerasLike:
    def __init__(self, name, workload, x, y):
        options = {}
        if name == "kerasish":
            import kerasish as keras
        else:
            os.environ["KERAS_BACKEND"] = name
            import keras

            options = {"steps_per_execution": 50} if workload.steps >= 1000 else {}
        self.model, self.data = workload.compiled(keras, **options), (x, y, workload.batch)
        self.parameters = sum(np.prod(w.shape) for w in self.model.trainable_weights)
        # Keras on JAX cannot predict a single batch once it has steps_per_execution.
        self.predict = (workload.build(keras) if options else self.model).predict_on_batch

    def epoch(self):
        return self.model.fit(*self.data, verbose=0).history["loss"][0]


class Torch:
    def __init__(self, name, workload, x, y):
        import torch

        from benchmarks import torch_models

        self.torch, self.batch = torch, workload.batch
        self.model, self.optimizer = torch_models.build(workload.build.__name__)
        self.parameters = sum(p.numel() for p in self.model.parameters())
        self.forward = torch.compile(self.model) if name == "torch.compile" else self.model
        self.x, self.y = torch.from_numpy(x), torch.from_numpy(y).long()

    @staticmethod
    def _channels_second(x):
        return x.permute(0, 3, 1, 2) if x.ndim == 4 else x

    def epoch(self):
        self.model.train()
        total = right = 0
        batches = self.torch.randperm(len(self.x)).split(self.batch)
        for rows in batches:
            self.optimizer.zero_grad()
            logits, labels = self.forward(self._channels_second(self.x[rows])), self.y[rows]
            loss = self.torch.nn.functional.cross_entropy(logits, labels)
            loss.backward()
            self.optimizer.step()
            total, right = total + loss.detach(), right + (logits.argmax(1) == labels).sum()
        self.model.eval()
        return float(total) / len(batches)

    def predict(self, x):
        with self.torch.inference_mode():
            return self.model(self._channels_second(self.torch.from_numpy(x))).softmax(-1).numpy()


class OnnxRuntime:
    """It runs PyTorch's export of the model, whose recurrences are ONNX's own fused ops."""

    epoch = None

    def __init__(self, name, workload, x, y):
        import io

        import onnxruntime

        peer, self.sessions = Torch("torch", workload, x, y), {}
        self.parameters = peer.parameters
        for rows in (1, workload.batch):
            file, example = io.BytesIO(), peer._channels_second(peer.x[:rows]).contiguous()
            model = peer.torch.nn.Sequential(peer.model, peer.torch.nn.Softmax(-1)).eval()
            peer.torch.onnx.export(model, (example,), file, input_names=["x"], dynamo=False)
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = len(os.sched_getaffinity(0))
            self.sessions[rows] = onnxruntime.InferenceSession(file.getvalue(), options), {"x": example.numpy()}

    def predict(self, x):
        session, feed = self.sessions[len(x)]
        return session.run(None, feed)


CONTENDERS = {
    **dict.fromkeys(["kerasish", "jax", "tensorflow"], KerasLike),
    **dict.fromkeys(["torch", "torch.compile"], Torch),
    "onnxruntime": OnnxRuntime,
}


def median_seconds(function, seconds=0.15):
    times, end = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def main(name, workload_name):
    answers, sys.stdout = sys.stdout, sys.stderr
    workload = (WORKLOADS | AWKWARD)[workload_name]
    x, y = workload.data(workload.batch * workload.steps)
    contender = CONTENDERS[name](name, workload, x, y)
    fixed = {"parameters": int(contender.parameters)}
    if name == "kerasish":
        from kerasish import profile

        steps = profile(contender.model, x[: workload.batch], y[: workload.batch], repeats=1).steps
        fixed["flops"] = sum(step.flops for step in steps)
    for _ in sys.stdin:
        found = dict(fixed)
        if contender.epoch:
            started = time.perf_counter()
            found["loss"] = contender.epoch()
            found["train"] = (time.perf_counter() - started) / workload.steps
            found["memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        for key, rows in [("row", x[:1]), ("batch", x[: workload.batch])]:
            found[key] = median_seconds(lambda rows=rows: contender.predict(rows))
        print(json.dumps(found), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
