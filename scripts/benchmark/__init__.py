"""The benchmark that produces the tables of docs/performance.md. Run it with scripts/bench.

- ``workloads`` defines the inputs, and ``writers`` generates them in each file format.
- ``runner`` runs armspark or a peer (another library) on a workload, and ``measurement`` measures it.
- ``programs`` contains the peers and the other programs that run in a subprocess.
- ``suites`` contains one function for each table, and ``suites.registry`` maps their names to them.
- ``comparison``, ``formatting`` and ``performance_page`` turn measurements into tables and the chart.
"""
