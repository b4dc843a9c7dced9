"""Writes the keys to a topic with Iggy's Python client, then prints all that the topic holds as JSON."""

import asyncio
import json
import sys

from apache_iggy import Consumer, IggyClient, Partitioning, PollingStrategy, SendMessage


async def main(address, username, password, stream, topic, partitions, keys):
    client = IggyClient(address)
    await client.connect()
    await client.login_user(username, password)
    for key in keys:
        message = SendMessage(f"theirs {key}", {"millrace-key": key, "n": 7})
        await client.send_messages(stream, topic, Partitioning.messages_key(key), [message])
    found = []
    for partition in range(partitions):
        for message in await client.poll_messages(
            stream,
            topic,
            consumer=Consumer.Single(0),
            partition_id=partition,
            polling_strategy=PollingStrategy.Offset(0),
            count=1000,
            auto_commit=False,
        ):
            headers = message.user_headers().to_scalar_dict()
            found.append({"partition": partition, "value": message.payload().decode(), "headers": headers})
    print(json.dumps(found))


asyncio.run(main(**json.loads(sys.argv[1])))
