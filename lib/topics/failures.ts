import { FencedError, messageOf, OutageError, VarveError } from "../errors.ts";
import { expectAnswer } from "../trouble.ts";

interface KafkaError extends Error {
  type?: string;
  retriable?: boolean;
  cause?: KafkaError;
}

/** Besides what Kafka itself calls retriable: lost connections, rebalances, and a topic that was made again. */
const PASSING =
  /KafkaJS(Connection|RequestTimeout|BrokerNotFound|GroupCoordinatorNotFound|LockTimeout|Timeout|NoBrokerAvailable)|OFFSET_OUT_OF_RANGE|REBALANCE_IN_PROGRESS|UNKNOWN_MEMBER_ID|ILLEGAL_GENERATION|CONCURRENT_TRANSACTIONS/;

const DENIED = "Grant this user the access that docs/kafka.md lists, or change --prefix.";
const LASTING: [RegExp, string][] = [
  [/SASL|ILLEGAL_SASL_STATE/, "Check KAFKA_SASL_MECHANISM, KAFKA_SASL_USERNAME and KAFKA_SASL_PASSWORD."],
  [/certificate|CERT_|wrong version number/i, "Check KAFKA_SSL and KAFKA_SSL_CA."],
  [/AUTHORIZATION_FAILED/, DENIED],
];

/** An error and its causes, outermost first. */
export function causesOf(error: unknown): KafkaError[] {
  const chain: KafkaError[] = [];
  for (
    let link = error as KafkaError | undefined;
    link && !chain.includes(link);
    link = link.cause ?? (link as Partial<AggregateError>).errors?.[0]
  ) {
    chain.push(link);
  }
  return chain;
}

/** Sorts a failure of kafkajs by what helps: nothing, a change of settings, or waiting. `subject` says what was in use. */
export function explain(error: unknown, subject: string): Error {
  const chain = causesOf(error);
  const own = chain.find((link) => link instanceof VarveError || link.name === "AbortError");
  if (own) return own;
  const facts = chain.map(({ name, type, message }) => `${name} ${type} ${message}`).join(" ");
  const failure = `Kafka, ${subject}: ${messageOf(chain.findLast(({ message }) => message) ?? error).replace(/\.$/, "")}.`;
  if (/INVALID_PRODUCER_EPOCH|PRODUCER_FENCED|error code 90/.test(facts)) {
    return new FencedError(
      `Fenced from ${subject}: another process has taken over, or a transaction timed out. Run one, and start it again if none is left.`,
    );
  }
  const advice = LASTING.find(([pattern]) => pattern.test(facts))?.[1];
  const isDoubtful = !chain.some(({ retriable }) => retriable) && !PASSING.test(facts);
  return advice ? new VarveError(`${failure} ${advice}`) : new OutageError("kafka", failure, { isDoubtful });
}

export const explained = <Value>(work: Promise<Value>, subject: string): Promise<Value> =>
  expectAnswer("kafka", `Kafka (${subject})`, work).catch((error) => {
    throw explain(error, subject);
  });
