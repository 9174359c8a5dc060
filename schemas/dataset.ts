/** The kinds of column, each with the value that a row holds in memory and on a topic. */
export interface Values {
  /** A whole number below 2^53. */
  int: number;
  bool: boolean;
  /** Seconds since 1970. */
  timestamp: number;
  /** Bytes as lowercase `0x` text. */
  hex: string;
  /** The next three are decimal text, so that they never pass through a float. */
  uint64: string;
  wei: string;
  bigint: string;
  /** One line of JSON. */
  json: string;
  text: string;
}

export type Kind = keyof Values;

/** The type of each kind in a Parquet file. */
export const SQL_TYPES: Record<Kind, string> = {
  int: "BIGINT",
  bool: "BOOLEAN",
  timestamp: "TIMESTAMP",
  hex: "VARCHAR",
  uint64: "UBIGINT",
  wei: "DECIMAL(38,0)",
  bigint: "VARCHAR",
  json: "VARCHAR",
  text: "VARCHAR",
};

export interface Column<K extends Kind = Kind, Nullable extends boolean = boolean> {
  kind: K;
  nullable: Nullable;
  doc: string;
  /** The files hold a `<name>_f64` twin beside the column, for data frames. */
  twin?: boolean;
  /** The files hold its last four bytes as the integer `<name>_tail`, which a look-up scans far faster than text. */
  tail?: boolean;
}

export interface Dataset<Columns extends Record<string, Column> = Record<string, Column>> {
  name: string;
  doc: string;
  /** The columns that identify a row and give the order of a file. */
  key: readonly string[];
  columns: Columns;
}

export type Row<D extends Dataset> = {
  [Name in keyof D["columns"]]:
    | Values[D["columns"][Name]["kind"]]
    | (D["columns"][Name]["nullable"] extends false ? never : null);
};

export const dataset = <Columns extends Record<string, Column>>(declared: Dataset<Columns>): Dataset<Columns> =>
  declared;

export const required = <K extends Kind>(kind: K, doc: string): Column<K, false> => ({ kind, nullable: false, doc });
export const optional = <K extends Kind>(kind: K, doc: string): Column<K, true> => ({ kind, nullable: true, doc });
export const twinned = <C extends Column<"bigint">>(column: C): C => ({ ...column, twin: true });
export const searchable = <C extends Column<"hex">>(column: C): C => ({ ...column, tail: true });
