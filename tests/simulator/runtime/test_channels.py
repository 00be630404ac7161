import asyncio

from simulator.runtime.workers.actor import Actor, PeerLostError
from simulator.runtime.workers.messages import ORCHESTRATOR, ActorLost, Printed
from simulator.runtime.workers.stopwatch import Stopwatch


class Recorder(Actor):
    inbox = Printed | ActorLost

    def __init__(self):
        super().__init__()
        self.received = asyncio.Queue()

    def receive(self, message):
        self.received.put_nowait(message)


def test_what_queues_up_during_a_send_goes_as_one_batch_in_order():
    async def main():
        sender, receiver, sizes = Recorder(), Recorder(), []
        in_transit, arrive = asyncio.Event(), asyncio.Event()

        async def transmit(batch):
            sizes.append(len(batch))
            in_transit.set()
            await arrive.wait()
            await receiver.deliver(batch)

        sender.attach("sender", lambda address: transmit, Stopwatch())
        sender.send("receiver", Printed("0"))
        await in_transit.wait()
        for number in range(1, 100):
            sender.send("receiver", Printed(str(number)))
            await asyncio.sleep(0)
        arrive.set()
        assert [(await receiver.received.get()).text for _ in range(100)] == [str(number) for number in range(100)]
        assert sizes == [1, 99]
        await sender.close()

    asyncio.run(main())


def test_a_dead_peer_is_reported():
    async def dead(batch):
        raise PeerLostError("peer")

    async def main():
        sender, orchestrator = Recorder(), Recorder()
        sender.attach("sender", lambda address: orchestrator.deliver if address == ORCHESTRATOR else dead, Stopwatch())
        sender.send("peer", Printed("hello"))
        assert await orchestrator.received.get() == ActorLost("peer")
        await sender.close()

    asyncio.run(main())
