"""A stand-in for Azure: Resource Manager with one AKS cluster, and Entra's token endpoint."""
