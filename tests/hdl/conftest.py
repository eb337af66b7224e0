import pytest


@pytest.fixture
def mutate():
    """Lets `mutation(m, block)` add statements to a block. They come last, and so overrule its own."""

    def mutated(block, mutation):
        sound = block.elaborate

        def elaborate(platform):
            m = sound(platform)
            mutation(m, block)
            return m

        block.elaborate = elaborate
        return block

    return mutated
