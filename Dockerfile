FROM node:22-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
# The image holds what the npm package holds. Only the demo needs anvil.
RUN npm pack && tar -xzf varve-*.tgz --exclude=package/node_modules \
  && npm prune --omit=dev --ignore-scripts && rm -rf node_modules/@foundry-rs node_modules/.bin \
  && mv node_modules package/

FROM node:22-slim
COPY --from=build /source/package /opt/varve
# A new volume takes its owner from the folder that it covers.
RUN ln -s /opt/varve/cli/varve.cjs /usr/local/bin/varve && install -d -o node -g node /data /home/node/.cache
# The user "node", by number, so that Kubernetes can tell that it is not root.
USER 1000:1000
ENV HOME=/home/node
WORKDIR /data
ENTRYPOINT ["varve"]
CMD ["--help"]
