/** Runs one statement on a connection of its own, and returns the rows. */
export async function sql(url: string, text: string, values: unknown[] = []) {
  const { Client } = await import("pg");
  const client = new Client(url);
  await client.connect();
  try {
    return (await client.query(text, values)).rows;
  } finally {
    await client.end();
  }
}
