/* The port that advice and offers of rules keep open to the operator. */
#pragma once

#define SSH_PORT 22
