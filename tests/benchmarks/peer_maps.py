"""The cheapest form of each inverse mirror map, for any array library `xp`."""

import smdrepro as smd


def signed_powers(xp, p):
    """Ways to compute sign(z)|z|ᵖ, by name. Which is quickest depends on the library."""
    whole = round(p)
    if abs(p - whole) < 1e-9:

        def multiply(z):
            return z**whole if whole % 2 else z ** (whole - 1) * abs(z)

        return {"": multiply}
    if p == 0.5:
        return {"": lambda z: xp.copysign(xp.sqrt(abs(z)), z)}
    return {
        " pow": lambda z: xp.copysign(abs(z) ** p, z),
        " exp-log": lambda z: xp.copysign(xp.exp(p * xp.log(abs(z))), z),
    }


def norm_gradients(xp, r):
    def with_norm(signed_power):
        def gradient(z):
            raised = signed_power(z)
            total = (raised * z).sum(-1)[..., None] + 1e-300
            return raised * total ** ((1 - r) / (1 + r))

        return gradient

    return {name: with_norm(form) for name, form in signed_powers(xp, r).items()}


def inverse_maps(xp, psi):
    match psi:
        case smd.Euclidean():
            return {"": lambda z: z}
        case smd.SquaredQNorm(q=q):
            return norm_gradients(xp, 1 / (q - 1))
        case smd.QNorm(q=q):
            return signed_powers(xp, 1 / (q - 1))
        case smd.NegativeEntropy():
            return {"": xp.exp}
        case smd.Hypentropy(beta=beta):

            def one_exponential(z):
                growth = xp.exp(z)
                return 0.5 * beta * (growth - 1 / growth)

            return {"": one_exponential}
        case smd.ElasticNet(l1=l1):
            return {"": lambda z: z - xp.clip(z, -l1, l1)}
