import openpyxl
import pytest

from metaprior.tables.read import read_studies


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a file, or a dict of sheets as a workbook."""

    def read(content, **options):
        path = tmp_path / "studies"
        if isinstance(content, dict):
            book = openpyxl.Workbook()
            for name, rows in content.items():
                sheet = book.create_sheet(name)
                for row in rows:
                    sheet.append(row)
            book.save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_studies(path, **options)

    return read
