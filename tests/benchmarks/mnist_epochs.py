"""The MNIST table over a fixed number of epochs, against PyTorch autograd on the same cores.

    python tests/benchmarks/mnist_epochs.py [--mnist-dir DIR] [--epochs 1] [--starts 6]

Both sides start from bytes, train the same float32 networks on the same batches, evaluate them,
and work out the divergences. PyTorch gets whichever use of the cores is faster in a short trial.
"""

import argparse
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from smdrepro.engine.threads import thread_count
from smdrepro.mnist import Digits, Recipe, load_digits, train_table
from smdrepro.mnist.network import PIXEL_SCALE
from smdrepro.mnist.table import EXPONENTS


def write_primal(q, z, w):
    """w = sign(z) |z|^(1 / (q − 1)), in place and without the slow general `pow`."""
    if q == 1.1:
        torch.mul(z, z, out=w).square_().mul_(z).square_().copysign_(z)
    elif q == 3:
        torch.abs(z, out=w).sqrt_().copysign_(z)
    else:
        torch.abs(z, out=w).log_().div_(q - 1).exp_().copysign_(z)


def torch_network(recipe, q, step, start, train, test, n_classes):
    torch.set_flush_denormal(True)
    (images, labels), n_pixels = train, train[0].shape[1]
    w = torch.from_numpy(recipe.initial_weights(start, n_pixels + n_classes))
    z = w if q == 2 else (w.double().abs() ** (q - 1)).copysign(w).float()
    layers = [part.detach().requires_grad_() for part in w.split([n_pixels, n_classes])]
    duals, rng = z.split([n_pixels, n_classes]), recipe.shuffler(start)

    def scores(x):
        return (x @ layers[0]).relu_() @ layers[1].T

    for _ in range(recipe.max_epochs):
        for rows in torch.from_numpy(rng.permutation(len(labels))).split(recipe.batch_size):
            loss = torch.nn.functional.cross_entropy(
                scores(images.index_select(0, rows)), labels[rows]
            )
            for dual, gradient in zip(duals, torch.autograd.grad(loss, layers), strict=True):
                dual.sub_(gradient, alpha=step)
            if q != 2:
                write_primal(q, z, w)
    with torch.no_grad():
        hits = [torch.cat([*map(scores, x.split(2048))]).argmax(1) == y for x, y in (train, test)]
    return w, *(hit.float().mean().item() for hit in hits)


def torch_divergences(initial, final):
    v, w = (torch.stack(points).flatten(1).double() for points in (initial, final))
    blocks = []
    for q in EXPONENTS:
        z = (v.abs() ** (q - 1)).copysign(v)
        blocks.append((w.abs() ** q).sum(1) / q + (1 - 1 / q) * (z * v).sum(1)[:, None] - z @ w.T)
    return torch.cat(blocks).numpy()


def torch_table(digits, recipe, n_starts, side_by_side):
    """The divergences, and each network's test accuracy."""
    torch.set_num_threads(1 if side_by_side else thread_count())
    train, test = (
        (torch.tensor(images).flatten(1).float().mul_(PIXEL_SCALE), torch.tensor(labels).long())
        for images, labels in (digits.train, digits.test)
    )
    mean = train[0].mean(0)
    train[0].sub_(mean)
    test[0].sub_(mean)
    runs = [(q, recipe.usual_step(q), k) for q in EXPONENTS for k in range(n_starts)]
    with ThreadPoolExecutor(thread_count() if side_by_side else 1) as pool:
        networks = list(
            pool.map(lambda run: torch_network(recipe, *run, train, test, digits.n_classes), runs)
        )
    torch.set_num_threads(thread_count())
    n_rows = digits.n_pixels + digits.n_classes
    initial = [torch.from_numpy(recipe.initial_weights(k, n_rows)) for k in range(n_starts)]
    final, _, accuracies = zip(*networks, strict=True)
    return torch_divergences(initial, final), np.array(accuracies)


def timed(function, *arguments, **keywords):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - wall, time.process_time() - cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mnist-dir", default="", help="IDX files; the default is to download")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--starts", type=int, default=6)
    options = parser.parse_args()
    digits = load_digits(options.mnist_dir, download=True)
    recipe = Recipe(n_hidden=512, target_loss=0, max_epochs=options.epochs)
    trial = Digits(digits.train.take(slice(6400)), digits.test.take(slice(128)))
    one_epoch = Recipe(n_hidden=512, target_loss=0, max_epochs=1)

    train_table(trial, one_epoch, n_starts=1)  # Compiles.
    table, ours, our_cpu = timed(train_table, digits, recipe, n_starts=options.starts)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    print(f"{len(table.networks)} networks, {options.epochs} epoch(s), {thread_count()} thread(s)")
    print(f"smdrepro {ours:6.1f} s ({our_cpu:.1f} s of CPU), peak memory {peak / 1e9:.2f} GB")

    torch_table(trial, one_epoch, 1, False)  # Warms up.
    side_by_side = min(True, False, key=lambda way: timed(torch_table, trial, one_epoch, 1, way)[1])
    (divergences, accuracies), theirs, their_cpu = timed(
        torch_table, digits, recipe, options.starts, side_by_side
    )
    way = "a network on each thread" if side_by_side else "all threads on each network"
    print(f"PyTorch  {theirs:6.1f} s ({their_cpu:.1f} s of CPU), {way}")
    print(f"speed-up {theirs / ours:6.2f} ({their_cpu / our_cpu:.2f} in CPU time)")
    gap = np.abs(accuracies - table.by_mirror("test_accuracy").ravel()).max()
    error = np.abs(divergences / table.divergences - 1).max()
    print(f"they differ by at most {error:.1%} in a divergence and {gap:.2%} in test accuracy")


if __name__ == "__main__":
    main()
