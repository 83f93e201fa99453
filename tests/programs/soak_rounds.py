"""Repeats its round from one line of input to the next."""

import json
import os
import re
import select
import zlib


def one_round():
    rows = json.loads(json.dumps({str(n): [n * n, n / 7] for n in range(200)}))
    for key in "abc":
        try:
            rows[key] += 1
        except KeyError as error:
            rows[key] = repr(error)
    return zlib.crc32(re.sub("1+", "one", repr(sorted(rows.items()))).encode())


first = one_round()
print("ready", flush=True)
while os.read(0, 100):
    print("going", flush=True)
    faults = int(one_round() != first)
    while not select.select([0], [], [], 0)[0]:
        faults += one_round() != first
    os.read(0, 100)
    print(f"{faults} faults, {first}", flush=True)
