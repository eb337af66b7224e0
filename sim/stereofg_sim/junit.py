"""The benches' results as JUnit XML, which CI services display."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from stereofg.media.drafts import replacing


class JUnitReport:
    """A `testsuite` for each bench. The file at `path`, if there is one, is kept up to date as they run."""

    def __init__(self, path: Path | None) -> None:
        self._path, self._suites = path, Element("testsuites")
        self._save()

    @contextmanager
    def suite(self, name: str) -> Iterator[Element]:
        """The block appends test cases. If it raises and none of them says why, a failed one is added that does."""
        suite, started = SubElement(self._suites, "testsuite", name=name), time.monotonic()
        try:
            yield suite
        except Exception as error:
            for skipped in suite.iter("skipped"):  # which fails a bench
                skipped.tag, skipped.attrib = "failure", {"message": "the test was skipped"}
            if not suite.findall("*/failure") + suite.findall("*/error"):
                SubElement(SubElement(suite, "testcase", name="bench"), "failure", message=str(error))
            raise
        finally:
            for case in suite:
                case.set("classname", name)  # several benches share one module of tests
                for details in case.findall("properties") + case.findall("system-out"):
                    case.remove(details)  # they point to cocotb's log, which is gone by now
            counts = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
            suite.attrib |= {count: str(len(suite.findall(path))) for count, path in counts.items()}
            suite.set("time", f"{time.monotonic() - started:.3f}")
            self._save()

    def _save(self) -> None:
        if self._path:
            with replacing(self._path) as draft:
                ElementTree(self._suites).write(draft, encoding="utf-8", xml_declaration=True)
