// Bytes that are too large for a payload.

import { concatenate, decoder, toBytes } from "./body.js";
import { milliseconds, whole } from "./errors.js";
import type { Attempt, RawReader, RawWriter } from "./host.js";

const PIECE_BYTES = 64 * 1024;

/** A stream or a response is copied piece by piece. */
export type Content = string | Uint8Array | ReadableStream<Uint8Array> | Response;

interface Keeping {
  /** The blob lives at least this many milliseconds, even if nothing names it. */
  keepFor?: number;
}

export class Blobs {
  readonly #attempt: Attempt;

  constructor(attempt: Attempt) {
    this.#attempt = attempt;
  }

  open(id: string): BlobReader {
    return new BlobReader(this.#attempt, id);
  }

  create(contentType: string): BlobWriter {
    return new BlobWriter(this.#attempt, contentType);
  }

  /** Makes a blob and gives its id. */
  async put(contentType: string, content: Content, keeping?: Keeping): Promise<string> {
    const writer = this.create(contentType);
    const source = content instanceof Response ? (content.body ?? "") : content;
    if (source instanceof ReadableStream) {
      const reader = source.getReader();
      for (let piece; !(piece = await reader.read()).done;) writer.write(piece.value);
    } else {
      writer.write(source);
    }
    return writer.finish(keeping);
  }
}

export class BlobReader {
  readonly #attempt: Attempt;
  readonly #reader: RawReader;
  readonly id: string;
  readonly size: number;
  readonly contentType: string;

  constructor(attempt: Attempt, id: string) {
    this.#attempt = attempt;
    this.#reader = attempt.hold(attempt.call("opening the blob", id, (host) => host.blobs.Reader.open(id)));
    this.id = id;
    this.size = Number(this.#reader.size());
    this.contentType = this.#reader.contentType();
  }

  /** The next bytes, `most` at most. It is empty only at the end. */
  read(most = PIECE_BYTES): Uint8Array {
    whole("the length", most, 1, 2 ** 32 - 1);
    return this.#attempt.call("reading the blob", this.id, () => this.#open.read(most));
  }

  seek(offset: number): void {
    this.#open.seek(BigInt(whole("the offset", offset, 0, Number.MAX_SAFE_INTEGER)));
  }

  /** All that is left. */
  bytes(): Uint8Array {
    return concatenate([...this]);
  }

  text(): string {
    return decoder.decode(this.bytes());
  }

  /** What is left, as a body for `fetch`. */
  stream(): ReadableStream<Uint8Array> {
    return new ReadableStream({
      pull: (controller) => {
        const piece = this.read();
        if (piece.length) controller.enqueue(piece);
        else controller.close();
      },
    });
  }

  *[Symbol.iterator](): Generator<Uint8Array, void> {
    for (let piece; (piece = this.read()).length;) yield piece;
  }

  /** Frees the reader before the attempt ends. */
  close(): void {
    this.#attempt.drop(this.#reader);
  }

  get #open(): RawReader {
    return this.#attempt.held(this.#reader);
  }
}

/** One that is not finished leaves nothing. */
export class BlobWriter {
  readonly #attempt: Attempt;
  readonly #writer: RawWriter;
  readonly #type: string;

  constructor(attempt: Attempt, type: string) {
    this.#attempt = attempt;
    this.#writer = attempt.hold(attempt.call("making a blob of", type, (host) => host.blobs.Writer.create(type)));
    this.#type = type;
  }

  write(content: Uint8Array | string): void {
    const [writer, bytes] = [this.#attempt.held(this.#writer), toBytes(content)];
    this.#attempt.call("writing a blob of", this.#type, () => {
      for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
        writer.write(bytes.subarray(start, start + PIECE_BYTES));
      }
    });
  }

  /** Gives the blob's id. Others see the blob once the attempt commits. */
  finish({ keepFor }: Keeping = {}): string {
    const keeping = keepFor === undefined ? undefined : milliseconds("keepFor", keepFor);
    return this.#attempt.call("finishing a blob of", this.#type, (host) =>
      host.blobs.Writer.finish(this.#attempt.release(this.#writer), keeping),
    );
  }
}
