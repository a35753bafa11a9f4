"""A seeded crowd of work that fills a few nodes, so that many heads wait and much is held back."""

from random import Random

from tests.core.builders import config, gang, pods, queue
from tests.core.cluster import Cluster


def crowd(seed, queues=(2, 4, 12), check=lambda cluster: None):
    """Gangs and pods of many sizes share large nodes, in queues of which some have a maximum."""
    random = Random(seed)
    leaves = [queue(f"q{at}", max=random.choice([{}, {"cpu": 30}])) for at in range(random.choice(queues))]
    cluster, jobs = Cluster(config(*leaves)), []
    for _ in range(random.randint(3, 6)):
        cluster.add_nodes(1, cpu=random.choice([4, 8, 8]))
    for _ in range(50):
        size = random.choice([1, 1, 1, 2, 3, 4])
        work = gang(random.randint(2, 5), cpu=size) if random.random() < 0.4 else pods(cpu=size)
        limit = random.choice([None, random.randint(20, 900), random.randint(20, 900)])
        jobs.append(cluster.submit(work.having(queue=random.choice(leaves).name, runs_at_most=limit)))
        check(cluster)
        if (running := [job for job in jobs if job.placed]) and random.random() < 0.4:
            cluster.finish(random.choice(running))
            check(cluster)
        cluster.advance(random.choice([0, 10, 40]))
        check(cluster)
