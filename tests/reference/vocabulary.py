"""A vocabulary as dictionaries, with no bound on the keys that wait."""

from collections import Counter


class Vocabulary:
    def __init__(self, min_count=1, max_rows=None, halflife=None):
        self.min_count, self.max_rows, self.halflife = min_count, max_rows, halflife
        self.rows = {}
        self.seen = {}  # for each key, its count and the step at which that held
        self.step = 0

    def count(self, key):
        count, step = self.seen.get(key, (0, 0))
        return count * 2 ** ((step - self.step) / self.halflife) if self.halflife else count

    def update(self, keys):
        self.step += 1
        batch = Counter(keys)
        for key, occurrences in batch.items():
            self.seen[key] = self.count(key) + occurrences, self.step
        victims = sorted(
            self.rows.keys() - batch.keys(),
            key=lambda key: (self.count(key), self.seen[key][1], self.rows[key]),
        )
        earned = [k for k in batch if k not in self.rows and self.count(k) >= self.min_count]
        while earned and len(self.rows) + 1 != self.max_rows:
            self.rows[earned.pop(0)] = len(self.rows) + 1
        earned.sort(key=self.count, reverse=True)
        for evicted, (key, victim) in enumerate(zip(earned, victims, strict=False)):
            if evicted >= self.max_rows // 2 and self.count(victim) > self.count(key):
                break
            del self.seen[victim]
            self.rows[key] = self.rows.pop(victim)
        return self.lookup(keys)

    def lookup(self, keys):
        return [self.rows.get(key, 0) for key in keys]

    def keys(self):
        return sorted(self.rows, key=self.rows.get)
