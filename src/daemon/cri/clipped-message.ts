import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";

/** A field's tag, and its length or numeric value, take no more bytes than this. */
const LONGEST_HEADER = 15;

/** Collects a message as it arrives, and keeps the first `keep` bytes of each field: a huge output costs no memory. */
export class ClippedMessage {
  readonly kept = new BinaryWriter();
  private unread: Buffer = Buffer.alloc(0);
  /** How many bytes of the present field are still to come, and how many of them to keep. */
  private left = 0;
  private room = 0;

  constructor(private readonly keep = Infinity) {}

  /** False while a field is cut off. */
  get complete(): boolean {
    return this.left === 0 && this.unread.length === 0;
  }

  push(chunk: Buffer): void {
    this.unread = Buffer.concat([this.unread, chunk]);
    while (this.unread.length > 0) {
      const size = this.left > 0 ? this.readContent() : this.readHeader();
      if (size === 0) return;
      this.unread = this.unread.subarray(size);
    }
  }

  private readContent(): number {
    const content = this.unread.subarray(0, this.left);
    if (this.room > 0) this.kept.raw(content.subarray(0, this.room));
    this.room -= content.length;
    this.left -= content.length;
    return content.length;
  }

  /** Reads nothing while the rest of the header is in the next chunk. */
  private readHeader(): number {
    const reader = new BinaryReader(this.unread);
    try {
      const [field, type] = reader.tag();
      if (type === WireType.LengthDelimited) {
        this.left = reader.uint32();
        this.room = Math.min(this.left, this.keep);
        this.kept.tag(field, type).uint32(this.room);
      } else {
        const value = reader.skip(type);
        this.kept.tag(field, type).raw(value);
      }
      return reader.pos;
    } catch (error) {
      if (this.unread.length >= LONGEST_HEADER) throw error;
      return 0;
    }
  }
}
