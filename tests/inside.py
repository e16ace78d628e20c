"""What the results of `benchmark()` rest on, in their latest fold."""


def split_of(results):
    return results.benchmarked.fold.load()


def plans_of(results):
    return results.benchmarked.resolved.retrievers.plain


def models_of(results):
    fitted, plans = results.benchmarked.fitted, plans_of(results).values()
    names = dict.fromkeys(
        g for plan in plans for recipe in plan.values() for g in recipe.generators
    )
    return {name: fitted(name).model.load() for name in names}
