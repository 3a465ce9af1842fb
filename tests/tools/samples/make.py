#!/usr/bin/python3
"""Writes the files in made/ with LibreOffice, ImageMagick and ExifTool. Tests use the committed files.

Debian: apt-get install libreoffice-writer libreoffice-calc libreoffice-impress python3-uno \\
    imagemagick libimage-exiftool-perl
"""

import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import uno
from com.sun.star.awt import Rectangle, Size
from com.sun.star.beans import NamedValue, PropertyValue
from com.sun.star.connection import NoConnectException
from com.sun.star.lang import Locale

HERE = Path(__file__).resolve().parent
MADE = HERE / "made"
FILTERS = {
    "docx": "MS Word 2007 XML",
    "doc": "MS Word 97",
    "odt": "writer8",
    "pdf": "writer_pdf_Export",
    "pptx": "Impress MS PowerPoint 2007 XML",
    "odp": "impress8",
    "xlsx": "Calc MS Excel 2007 XML",
    "xls": "MS Excel 97",
    "ods": "calc8",
}
ENGLISH, GERMAN = Locale("en", "US", ""), Locale("de", "DE", "")
# A label, a number or a formula, and its format.
CELLS: list[tuple[str, float | str, str, Locale]] = [
    ("Discount", 0.15, "0%", ENGLISH),
    ("Postcode", 1067, "00000", ENGLISH),
    ("Price", 1234.5, "#,##0.00 [$€-407]", ENGLISH),
    ("Loss", -20, "0.00;(0.00)", ENGLISH),
    ("Half", 1.005, "0.00", ENGLISH),
    ("Tiny", -0.004, "0.00", ENGLISH),
    ("Sum", "=0.1+0.2", "General", ENGLISH),
    ("Barcode", 4006381333931, "General", ENGLISH),
    ("Due", 46054, "DD/MM/YYYY", ENGLISH),
    ("Opens", 0.375, "HH:MM", ENGLISH),
    ("Worked", 1.5, "[HH]:MM", ENGLISH),
    ("Share", "=1/0", "General", ENGLISH),
    ("Stock", 1234, "#.##0", GERMAN),
]


def properties(**values: Any) -> tuple[PropertyValue, ...]:
    return tuple(PropertyValue(Name=name, Value=value) for name, value in values.items())


def save(document: Any, *names: str, **options: Any) -> None:
    for name in names:
        kind = FILTERS[name.rpartition(".")[2]]
        document.storeToURL((MADE / name).as_uri(), properties(FilterName=kind, **options))


def pdf_options(**values: Any) -> Any:
    return uno.Any("[]com.sun.star.beans.PropertyValue", properties(**values))


def office_files(desktop: Any) -> None:
    def load(url: str) -> Any:
        return desktop.loadComponentFromURL(url, "_blank", 0, properties(Hidden=True, ReadOnly=url.startswith("file:")))

    order = load((HERE / "sources/order.fodt").as_uri())
    save(order, "order.docx", "order.odt", "order.doc")
    save(order, "locked.odt", Password="secret")
    key = (NamedValue("OOXPassword", "secret"), NamedValue("CryptoType", "StrongEncryptionDataSpace"))
    save(order, "locked.docx", EncryptionData=uno.Any("[]com.sun.star.beans.NamedValue", key))

    handbook = load((HERE / "sources/handbook.fodt").as_uri())
    save(handbook, "handbook.pdf")
    save(handbook, "locked.pdf", FilterData=pdf_options(EncryptFile=True, DocumentOpenPassword="secret"))
    save(handbook, "no-printing.pdf", FilterData=pdf_options(RestrictPermissions=True, PermissionPassword="secret", Printing=0))

    form = load("private:factory/swriter")
    form.Text.String = "Return slip"
    field = form.createInstance("com.sun.star.form.component.TextField")
    field.Name, field.DefaultText, field.Text = "Reason", "Too small", "Too small"
    shape = form.createInstance("com.sun.star.drawing.ControlShape")
    shape.Size, shape.Control = Size(5000, 1000), field
    form.DrawPage.add(shape)
    save(form, "form.pdf", FilterData=pdf_options(ExportFormFields=True))

    save(load((HERE / "sources/talk.fodp").as_uri()), "talk.pptx", "talk.odp")

    book = load("private:factory/scalc")
    sheet, formats = book.Sheets[0], book.NumberFormats
    sheet.Name = "Prices"
    for row, (label, content, code, locale) in enumerate(CELLS):
        sheet.getCellByPosition(0, row).String = label
        cell = sheet.getCellByPosition(1, row)
        cell.Formula = str(content)
        known = formats.queryKey(code, locale, False)
        cell.NumberFormat = known if known >= 0 else formats.addNew(code, locale)
    sheet.Columns[1].Width = 5000
    book.Sheets.insertNewByName("Old", 1)
    book.Sheets[1].getCellByPosition(0, 0).String = "Last year"
    book.Sheets[1].IsVisible = False
    save(book, "prices.xlsx", "prices.xls", "prices.ods")
    save(book, "locked.xls", Password="secret")

    stray = load("private:factory/scalc")
    for place, text in [("A1", "first"), ("Z1048576", "low"), ("IV3000", "far")]:
        stray.Sheets[0].getCellRangeByName(place).String = text
    save(stray, "stray.xlsx", "stray.ods")
    stray.Sheets[0].getCellRangeByName("Z1048576").String = ""
    stray.Sheets[0].getCellRangeByName("Z65536").String = "low"
    save(stray, "stray.xls")


def marked_files(desktop: Any) -> None:
    """Struck text, links and comments."""
    letter = desktop.loadComponentFromURL((HERE / "sources/terms.fodt").as_uri(), "_blank", 0, properties(Hidden=True, ReadOnly=True))
    save(letter, "terms.pdf")

    book = desktop.loadComponentFromURL("private:factory/scalc", "_blank", 0, properties(Hidden=True))
    sheet = book.Sheets[0]
    sheet.Name = "Offer"
    cell = sheet.getCellRangeByName

    def strike(name: str, start: int, length: int, how: int) -> None:
        cursor = cell(name).createTextCursor()
        cursor.gotoStart(False)
        cursor.goRight(start, False)
        cursor.goRight(length, True)
        cursor.CharStrikeout = how

    # The shared strings of an xls file then take several records.
    cell("A1").String = "ä" * 9000 + "€"
    for name, content in [("A2", "Nails"), ("B2", "90"), ("C2", "80"), ("A3", "Due"), ("B3", "Größe 30 14 days"), ("C3", "May June")]:
        cell(name).Formula = content
    cell("A2:B2").CharStrikeout = cell("C3").CharStrikeout = 1
    strike("B3", 6, 2, 1)
    strike("C3", 3, 5, 0)
    link = book.createInstance("com.sun.star.text.TextField.URL")
    link.URL, link.Representation = "https://example.com/terms?a=1&b#fees", "Terms"
    cell("A40").insertTextContent(cell("A40").createTextCursor(), link, False)
    cell("B40").Formula = '=HYPERLINK("https://example.com/map";"Map")'
    for name, words in [("C2", "Only from 100 €.\nAsk first."), ("B50", "Nothing here yet.")]:
        sheet.Annotations.insertNew(cell(name).CellAddress, words)
    area = cell("B2:C2").RangeAddress
    sheet.Charts.addNewByName("Prices", Rectangle(9000, 0, 5000, 5000), (area,), False, False)
    save(book, "offer.xlsx", "offer.xls", "offer.ods")


def start_office(scratch: Path) -> tuple[subprocess.Popen[bytes], Any]:
    link = f"pipe,name={scratch.name};urp;"
    office = subprocess.Popen(["soffice", "--headless", f"-env:UserInstallation={scratch.as_uri()}", f"--accept={link}"])
    resolver = uno.getComponentContext().ServiceManager.createInstance("com.sun.star.bridge.UnoUrlResolver")
    while office.poll() is None:
        try:
            services = resolver.resolve(f"uno:{link}StarOffice.ServiceManager")
            return office, services.createInstance("com.sun.star.frame.Desktop")
        except NoConnectException:
            time.sleep(0.5)
    raise SystemExit("LibreOffice did not start")


def pictures() -> None:
    def picture(name: str, size: str, *options: str) -> None:
        """Red and lime above, blue and white below."""
        quarters = "( xc:red xc:lime +append ) ( xc:blue xc:white +append ) -append".split()
        subprocess.run(["convert", *quarters, "-scale", f"{size}!", *options, MADE / name], check=True)

    def photo(name: str, size: str, orientation: int, byte_order: str) -> None:
        picture(name, size, "-sampling-factor", "2x2", "-quality", "50")
        tags = [f"-Orientation#={orientation}", f"-ExifByteOrder={byte_order}"]
        subprocess.run(["exiftool", "-quiet", "-overwrite_original", *tags, MADE / name], check=True)

    photo("photo.jpg", "4032x3024", 6, "MM")
    for orientation in range(2, 9):
        photo(f"turned-{orientation}.jpg", "64x32", orientation, "II")
    picture("print.jpg", "64x32", "-colorspace", "CMYK")
    picture("screen.png", "2400x600", "-transparent", "white")
    picture("wide.webp", "2400x600", "-define", "webp:lossless=true")
    for name in ["small.jpg", "small.gif", "small.webp", "photo.heic", "scan.tiff"]:
        picture(name, "64x32")


def main() -> None:
    MADE.mkdir(exist_ok=True)
    pictures()
    with tempfile.TemporaryDirectory() as folder:
        office, desktop = start_office(Path(folder))
        try:
            office_files(desktop)
            marked_files(desktop)
        finally:
            desktop.terminate()
            office.wait()


if __name__ == "__main__":
    main()
