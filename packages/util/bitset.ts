const WORD_BITS = 32;

/** A set of the integers from 0 to `length - 1`. The operands of a set operation must have the same length. */
export class Bitset {
  readonly length: number;
  readonly #words: Int32Array;

  constructor(length: number) {
    this.length = length;
    this.#words = new Int32Array(Math.ceil(length / WORD_BITS));
  }

  get byteLength(): number {
    return this.#words.byteLength;
  }

  /** Returns `false` for an `index` outside the set's range. */
  has(index: number): boolean {
    return ((this.#words[index >> 5] ?? 0) & (1 << index)) !== 0;
  }

  add(index: number): void {
    this.#words[index >> 5] = (this.#words[index >> 5] ?? 0) | (1 << index);
  }

  /** Returns the lowest member from `start` up to, but not including, `end`, or -1 if there is none. */
  findNext(start: number, end = this.length): number {
    for (let index = start; index < end; index = (index | (WORD_BITS - 1)) + 1) {
      const word = (this.#words[index >> 5] ?? 0) >>> index;
      if (word === 0) continue;

      const member = index + WORD_BITS - 1 - Math.clz32(word & -word);
      return member < end ? member : -1;
    }
    return -1;
  }

  /** Adds the members of `source` from `start` up to, but not including, `end`. */
  addAll(source: Bitset, start = 0, end = this.length): this {
    for (let index = start; index < end; index = (index | (WORD_BITS - 1)) + 1) {
      const bits = (source.#words[index >> 5] ?? 0) & getRangeBits(index, end);
      this.#words[index >> 5] = (this.#words[index >> 5] ?? 0) | bits;
    }
    return this;
  }

  deleteRange(start: number, end: number): void {
    for (let index = start; index < end; index = (index | (WORD_BITS - 1)) + 1)
      this.#words[index >> 5] = (this.#words[index >> 5] ?? 0) & ~getRangeBits(index, end);
  }

  intersection(other: Bitset): Bitset {
    const result = new Bitset(this.length);
    for (let offset = 0; offset < this.#words.length; offset++)
      result.#words[offset] = (this.#words[offset] ?? 0) & (other.#words[offset] ?? 0);
    return result;
  }

  difference(other: Bitset): Bitset {
    const result = new Bitset(this.length);
    for (let offset = 0; offset < this.#words.length; offset++)
      result.#words[offset] = (this.#words[offset] ?? 0) & ~(other.#words[offset] ?? 0);
    return result;
  }

  /** Returns the sum of `values[member]` over all members. */
  sumValues(values: Uint32Array): number {
    let sum = 0;
    for (let offset = 0; offset < this.#words.length; offset++) {
      for (let word = this.#words[offset] ?? 0; word !== 0; word &= word - 1)
        sum += values[(offset + 1) * WORD_BITS - 1 - Math.clz32(word & -word)] ?? 0;
    }
    return sum;
  }
}

/** Returns the bits of the word that contains `start`, from `start` up to `end` or the end of that word. */
function getRangeBits(start: number, end: number): number {
  const endsInWord = start >> 5 === end >> 5;
  return (-1 << start) & (endsInWord ? ~(-1 << end) : -1);
}
