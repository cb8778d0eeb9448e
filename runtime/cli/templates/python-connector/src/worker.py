"""A connector. It reads a made-up source until you replace `changes_after` and `fetch`."""

from dataclasses import dataclass

import wharfie
from wharfie import Context
from wharfie.blobs import Writer
from wharfie.connectors import Binary, Channel, Connector, Entry, Next, Page

PAGE_SIZE = 100


@dataclass
class Document:
    id: str
    title: str
    change: int
    """Counts up with every change in the source."""


@wharfie.connector
class Documents(Connector):
    def synchronise(self, ctx: Context, channel: Channel, page: Page) -> Next:
        documents = changes_after(ctx, page.cursor(int) or 0)
        for document in documents:
            text = Binary("text", content_type="text/plain")
            page.record(Entry(document.id, document.title, version=str(document.change), binaries=[text]))
        return Next(documents[-1].change, has_more=len(documents) == PAGE_SIZE) if documents else Next()

    def fetch(self, ctx: Context, binary: Binary, out: Writer) -> None:
        out.write(f"The text of {binary.record}\n".encode())


def changes_after(ctx: Context, change: int) -> list[Document]:
    """With a real source, this is one call:

    ctx.upstream("source").get("/changes", params={"after": change}).raise_for_status().json(list[Document])
    """
    changes = range(change + 1, ctx.config["documents"] + 1)[:PAGE_SIZE]
    return [Document(f"doc-{each}", f"Document {each}", each) for each in changes]
