"""torch_allocator.py PLUGIN tests the plug-in's allocator under PyTorch, on a card."""

import sys
import unittest

import torch

MIB = 1 << 20
# Of the card's clock: some tens of milliseconds.
DELAY = 50_000_000


class Allocator(unittest.TestCase):
    def test_training_gives_what_the_cpu_gives(self):
        def train(device):
            torch.manual_seed(1)
            layers = torch.nn.Linear(64, 256), torch.nn.Tanh(), torch.nn.Linear(256, 1)
            model = torch.nn.Sequential(*layers).to(device)
            x, y = torch.randn(128, 64).to(device), torch.randn(128, 1).to(device)
            optimizer = torch.optim.SGD(model.parameters(), 0.02)
            for _ in range(30):
                optimizer.zero_grad()
                (model(x) - y).square().mean().backward()
                optimizer.step()
            return model(x).cpu()

        torch.testing.assert_close(train("cuda"), train("cpu"), rtol=1e-4, atol=1e-4)

    def test_a_block_is_reused_once_the_card_is_idle(self):
        def address():
            torch.cuda.synchronize()
            return torch.empty(3 * MIB, device="cuda").data_ptr()

        self.assertLess(len({address() for _ in range(50)}), 4)

    def test_a_block_waits_for_every_stream_that_may_use_it(self):
        owner, reader = torch.cuda.Stream(), torch.cuda.Stream()
        for _ in range(3):
            copy = torch.zeros(MIB, device="cuda")
            with torch.cuda.stream(owner):
                x = torch.ones(MIB, device="cuda")
            torch.cuda.synchronize()
            # The reader allocates nothing, so the allocator never hears of it.
            with torch.cuda.stream(reader):
                torch.cuda._sleep(DELAY)
                copy.copy_(x)
            x.record_stream(reader)
            address = x.data_ptr()
            del x
            with torch.cuda.stream(owner):
                later = [torch.full((MIB,), 2.0, device="cuda") for _ in range(8)]
            reused = address in [tensor.data_ptr() for tensor in later]
            self.assertTrue(reader.query() or not reused)
            torch.cuda.synchronize()
            self.assertEqual(copy.sum().item(), MIB)

    def test_a_host_that_runs_ahead_does_not_fill_the_card(self):
        # Loading the kernel may wait for the card.
        torch.zeros(16 * MIB, device="cuda")
        torch.cuda._sleep(10 * DELAY)
        # Not the card's free memory, which other processes change too.
        addresses = {torch.zeros(16 * MIB, device="cuda").data_ptr() for _ in range(200)}
        self.assertLessEqual(len(addresses) * 64 * MIB, 2100 * MIB)

    def test_a_graph_keeps_its_blocks(self):
        x = torch.ones(MIB, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = (x + 1) * 3
        torch.cuda.synchronize()
        others = [torch.zeros(MIB, device="cuda") for _ in range(20)]
        graph.replay()
        self.assertEqual(y.sum().item(), 6 * MIB)
        self.assertEqual(sum(other.sum().item() for other in others), 0)

    def test_running_out_of_memory_is_an_error(self):
        with self.assertRaisesRegex(RuntimeError, "out of memory"):
            torch.empty(1 << 40, device="cuda")
        self.assertEqual(torch.ones(4, device="cuda").sum().item(), 4)


if __name__ == "__main__":
    names = "rillet_cuda_alloc", "rillet_cuda_free"
    allocator = torch.cuda.memory.CUDAPluggableAllocator(sys.argv.pop(1), *names)
    torch.cuda.memory.change_current_allocator(allocator)
    unittest.main()
