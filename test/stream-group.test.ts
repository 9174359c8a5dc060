import { expect, test } from "vitest";
import { Broker } from "../lib/topics/broker.ts";
import { atEnd, kafkaFlags, until } from "./support/cli.ts";
import { describeWith, services } from "./support/needs.ts";

describeWith(["kafka"], "a consumer group", () => {
  test("leaves a topic with the member that has it when others join", async () => {
    const broker = new Broker({ brokers: services.kafka!, registry: services.registry!, prefix: kafkaFlags().prefix });
    const topics = broker.topicsOf(1);
    await broker.ensure(topics);
    const members = Array.from({ length: 6 }, () => broker.join("gate", [topics.head]));
    for (const member of members) atEnd(() => member.leave());
    async function join(member: (typeof members)[number]) {
      const { signal } = new AbortController();
      await until(() =>
        member.tenure(topics.head.name, signal, 100).then(
          () => member.isJoined,
          () => false,
        ),
      );
    }
    await join(members[0]!);
    await Promise.all(members.slice(1).map(join));
    expect(members.map((member) => member.holds(topics.head.name))).toEqual([true, false, false, false, false, false]);
  });
});
