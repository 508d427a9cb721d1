from argparse import ArgumentParser, Namespace

from appbench.cli import bench
from appbench.studies import Study


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("study", nargs="?", metavar="NAME|FILE.toml", help="without one, the studies are listed")
    bench.add_arguments(parser)


def run(options: Namespace) -> int:
    if not options.study:
        for name in Study.names():
            print(f"{name:<18}{Study.open(name).about}")
        return 0
    findings = Study.open(options.study).run(**bench.request_options(options))
    from appbench.reports import print_leaderboard

    for arm in findings.arms:
        print_leaderboard(arm.leaderboard)
        print()
    for exhibit in findings.exhibits.values():
        if exhibit.is_summary:
            exhibit.print()
    print(f"\nThe tables and figures are in {findings.folder}")
    return max((bench.conclude(arm.competition) for arm in findings.arms), default=0)
