import { FencedError, messageOf, OutageError, VarveError } from "../errors.ts";

interface KafkaError extends Error {
  type?: string;
  cause?: KafkaError;
}

/** The offset that was asked for has aged out, or the topic was made again. */
class OutOfRangeError extends OutageError {}

const DENIED = "Grant this user the access that docs/kafka.md lists, or change --prefix.";
const LASTING: [RegExp, string][] = [
  [/SASL|ILLEGAL_SASL_STATE/, "Check KAFKA_SASL_MECHANISM, KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD."],
  [/certificate|CERT_|wrong version number/i, "Check KAFKA_SSL and KAFKA_SSL_CA."],
  [/AUTHORIZATION_FAILED|POLICY_VIOLATION/, DENIED],
  [/MESSAGE_TOO_LARGE|RECORD_LIST_TOO_LARGE/, "Raise the topic's max.message.bytes to 34603008."],
  [/INVALID_REPLICATION_FACTOR/, "Lower KAFKA_REPLICATION_FACTOR."],
];

/** Sorts a failure of kafkajs by what helps: nothing, a change of settings, or waiting. `subject` says what was in use. */
export function explain(error: unknown, subject: string): Error {
  if (error instanceof VarveError || (error as Error).name === "AbortError") return error as Error;
  const chain: KafkaError[] = [];
  for (
    let link = error as KafkaError | undefined;
    link && !chain.includes(link);
    link = link.cause ?? (link as Partial<AggregateError>).errors?.[0]
  ) {
    chain.push(link);
  }
  const facts = chain.map(({ name, type, message }) => `${name} ${type} ${message}`).join(" ");
  const failure = `Kafka, ${subject}: ${messageOf(chain.findLast(({ message }) => message) ?? error).replace(/\.$/, "")}.`;
  if (/INVALID_PRODUCER_EPOCH|PRODUCER_FENCED|error code 90/.test(facts)) {
    return new FencedError(
      `Fenced from ${subject}: another process has taken over, or a transaction timed out. Run one, and start it again if none is left.`,
    );
  }
  if (/OFFSET_OUT_OF_RANGE/.test(facts)) return new OutOfRangeError(failure);
  const advice = LASTING.find(([pattern]) => pattern.test(facts))?.[1];
  return advice ? new VarveError(`${failure} ${advice}`) : new OutageError(failure);
}

export const explained = <Value>(work: Promise<Value>, subject: string): Promise<Value> =>
  work.catch((error) => {
    throw explain(error, subject);
  });
