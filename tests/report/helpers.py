"""Test data for the report, and a parser of its HTML."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import omicsint as oi

SCRIPT_MARKUP = "<script>document.title='hit'</script>"
IMAGE_MARKUP = '"><img src=x onerror=alert(1)>'
CLASSES = {"A": "$x$ & {{7*7}}", "B": "שלום 肿瘤"}
LONG_NAME = "W" * 300
RIDGE = oi.models.ElasticNet(l1_ratio=0, penalty=1, cv=2)
EVALUATION_OPTIONS = {"n_repeats": 1, "cv": 3, "progress": False, "verbose": False}


class ParsedPage(HTMLParser):
    """A report's tags, its images, and the text of each section."""

    def __init__(self, path):
        super().__init__()
        self.path = path
        self.tags = set()
        self.images = []
        self.sections = {"": ""}
        self._is_heading = False
        self.feed(path.read_text(encoding="utf-8"))
        self.text = "".join(self.sections.values())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self._is_heading = tag == "h2"
        if tag == "img":
            self.images.append(dict(attrs))

    def handle_data(self, data):
        if self._is_heading:
            self.sections[data] = ""
            self._is_heading = False
        else:
            self.sections[list(self.sections)[-1]] += data.replace("\xa0", " ")

    def parse_svgs(self):
        return [ElementTree.fromstring(base64.b64decode(image["src"].partition(",")[2])) for image in self.images]


def select_results(mdata, *keys):
    mdata = mdata.copy()
    mdata.uns = {key: mdata.uns[key] for key in ("omicsint", *keys)}
    return mdata
