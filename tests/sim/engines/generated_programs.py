"""A peer program, an attack and a script that act at random, for comparing engines."""

import numpy as np

from whofriends import SILENCE, TRUTH

TOPICS = ["a", "b", "c"]
ACTIONS = ["publish", "ask", "first", "poll", "serve", "tell", "inbox", "send", "receive"]
ACTIONS += ["sleep", "phase", "spawn", "compute", "serve_async", "wait_any", "queue", "event"]


def draw_value(random):
    ids = random.integers(0, 14, random.integers(0, 6))
    values = [None, int(random.integers(1000)), ids.astype(np.int32), ids.tolist(), {"k": 2**70}]
    return values[random.integers(len(values))]


def describe_answers(answers):
    return [list(answers), [ids.tolist() for ids in answers.lists]]


class RandomPeer:
    """Its output is a log of all that it observed, and when."""

    def __init__(self, peer, actions):
        self.peer, self.actions, self.random = peer, actions, peer.random
        self.log = peer.memory.setdefault("log", [])
        self.tasks = []
        self.handler_task_count = 0
        self.queue, self.event = peer.create_queue(1), peer.create_event()

    def handle_request(self, asker, payload):
        peer, choice = self.peer, self.random.integers(5)
        self.log.append(["served", peer.now, asker, payload])
        if choice == 0:
            peer.send(asker, "b", len(self.log))
        elif choice == 1:
            self.log.append(describe_answers(peer.inbox(self.draw_topic())))
        elif choice == 2 and self.handler_task_count < 3:
            self.handler_task_count += 1
            self.tasks.append(peer.spawn(self.run_actions(2, may_spawn=False)))
        return len(self.log)

    async def handle_later(self, asker, payload):
        await self.peer.sleep(int(self.random.integers(12)))
        return self.handle_request(asker, payload)

    def say_goodbye(self):
        self.peer.tell(self.peer.everyone, "a", len(self.peer.inbox("a")))

    def draw_topic(self):
        return str(self.random.choice(TOPICS))

    def draw_targets(self):
        choice, ids = self.random.random(), self.peer.sample(self.random.integers(5))
        return self.peer.everyone if choice < 0.2 else ids.tolist() if choice < 0.5 else ids

    async def run_actions(self, count, may_spawn):
        for _ in range(count):
            action = str(self.random.choice(self.actions))
            if action != "spawn" or may_spawn:
                outcome = await self.run_action(action, self.draw_topic(), self.draw_targets())
                self.log.append([action, self.peer.now, outcome])
                self.peer.report(self.log)

    async def run_action(self, action, topic, targets):
        peer, random = self.peer, self.random
        match action:
            case "publish":
                peer.publish(topic, draw_value(random))
            case "ask" | "first":
                first = int(random.integers(1, 4)) if action == "first" else None
                answers = await peer.ask(targets, topic, draw_value(random), first=first)
                return describe_answers(answers)
            case "tell":
                peer.tell(targets, topic, draw_value(random))
            case "inbox":
                return describe_answers(peer.inbox(topic))
            case "send":
                peer.send(int(random.integers(peer.population)), topic, draw_value(random))
            case "receive":
                topics = TOPICS[random.integers(4) :]
                return await peer.receive(*topics, timeout=int(random.integers(30)))
            case "serve":
                peer.serve(topic, self.handle_request if random.random() < 0.8 else None)
            case "serve_async":
                peer.serve(topic, self.handle_later, size=300)
            case "wait_any":
                task = await peer.wait_any(self.tasks[-2:], timeout=int(random.integers(30)))
                return self.tasks.index(task) if task in self.tasks else None
            case "queue":
                timeout_ms = int(random.integers(20))
                if random.random() < 0.5:
                    return await self.queue.put(peer.now, timeout_ms)
                return await self.queue.get(timeout_ms)
            case "event":
                random.choice([self.event.set, self.event.clear])()
                return await self.event.wait(int(random.integers(20)))
            case "sleep":
                await peer.sleep(int(random.integers(25)))
            case "phase":
                await peer.phase("step")
            case "spawn":
                await self.spawn_task()
            case "compute":
                return await peer.compute(sum, list(map(int, targets)))
            case "poll":
                return await peer.poll(targets)
        return None

    async def spawn_task(self):
        self.tasks.append(self.peer.spawn(self.run_actions(4, may_spawn=False)))
        if self.random.random() < 0.4:
            await self.peer.sleep(int(self.random.integers(9)))
            if self.random.random() < 0.6:
                self.tasks.pop(0).cancel()
            else:
                await self.tasks[0].join()


async def act_at_random(peer, actions: tuple[str, ...] = tuple(ACTIONS)):
    state = RandomPeer(peer, actions)
    peer.on_leave(state.say_goodbye)
    await state.run_actions(12, may_spawn=True)


def reply_at_random(question, view):
    random = question.random()
    return [TRUTH, SILENCE, draw_value(random)][random.integers(3)]


async def inject_at_random(run):
    partition = None
    for step in range(8):
        await run.sleep(int(run.random.integers(1, 30)))
        choice, peers = run.random.integers(8), run.sample(0.3)
        if choice == 0:
            run.crash(peers)
        elif choice == 1:
            run.restart(run.random.permutation(run.world.size)[:5])
        elif choice == 2:
            partition = run.partition(peers, str(run.random.choice(["both", "in", "out"])))
        elif choice == 3 and partition is not None:
            run.repair(partition)
        elif choice == 4:
            run.set_network(loss=0.1 * (step % 3), latency={"kind": "constant", "delay": "3ms"})
        elif choice == 5:
            run.leave(peers)
            run.restart(peers[:1])
        elif choice == 6 and len(run.honest) == run.world.size and not run.scenario.byzantine:
            run.corrupt(reply_at_random, share=0.3)
        run.look()
