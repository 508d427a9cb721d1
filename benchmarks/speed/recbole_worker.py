"""RecBole's side of `recbole_peer.py`, run in RecBole's environment: `recbole_worker.py FOLDER`.

It reads `job.json` and the samples from FOLDER, and leaves `result.json` there.
"""

import json
import sys
import time
from pathlib import Path

import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer, init_seed


def main(folder: Path) -> None:
    job = json.loads((folder / "job.json").read_text())
    torch.set_num_threads(job["threads"])
    config = Config(job["model"], "samples", config_dict=job["settings"])
    init_seed(config["seed"], config["reproducibility"])
    train, val, _ = data_preparation(config, create_dataset(config))
    model = get_model(job["model"])(config, train.dataset)
    trainer = get_trainer(config["MODEL_TYPE"], job["model"])(config, model)

    seconds = []
    for epoch in range(config["epochs"]):
        start = time.perf_counter()
        trainer._train_epoch(train, epoch)
        seconds.append(time.perf_counter() - start)
    scores = trainer.evaluate(val, load_best_model=False)
    result = {
        "seconds": seconds,
        "acc@1": 100 * scores["hit@1"],
        "mrr@5": 100 * scores["mrr@5"],
        "params": sum(weight.numel() for weight in model.parameters()),
    }
    (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv.pop()))  # RecBole would read it as a setting
