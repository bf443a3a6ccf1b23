"""Score a large table of histories on a Ray cluster.

    pip install "ray[data]" .
    python examples/ray_scoring.py MODEL /data/histories.parquet /data/scores --workers 4

The table has a column `user` and a column `items`, which holds lists. It joins the cluster that RAY_ADDRESS
names, or else starts one on this machine.
"""

import argparse

import pyarrow as pa
import ray
import reflectrec


class Scorer:
    def __init__(self, model: "ray.ObjectRef[reflectrec.Model]", k: int) -> None:
        # Once for each worker, and not for each batch.
        self.model, self.k = ray.get(model), k

    def __call__(self, histories: pa.Table) -> pa.Table:
        scores = self.model.recommend_many(histories, self.k, progress=False)
        return scores.set_column(0, "user", histories["user"].take(scores["query"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "histories", "out"):
        parser.add_argument(name)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("-k", type=int, default=10)
    args = parser.parse_args()

    # Ray gives each worker one core, so each gets one thread.
    ray.init(runtime_env={"env_vars": {"RAYON_NUM_THREADS": "1"}})
    scores = ray.data.read_parquet(args.histories).map_batches(
        Scorer,
        fn_constructor_args=(ray.put(reflectrec.load(args.model)), args.k),
        batch_format="pyarrow",
        batch_size=4096,
        compute=ray.data.ActorPoolStrategy(size=args.workers),
    )
    scores.write_parquet(args.out)


if __name__ == "__main__":
    main()
