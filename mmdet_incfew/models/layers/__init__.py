from .attention import CBAM, ChannelGate

__all__ = ['CBAM', 'ChannelGate']
